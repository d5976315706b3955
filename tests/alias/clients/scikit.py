import numpy as np
from common import run

# isort: split
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

flowers, species = load_iris(return_X_y=True)
flowers = flowers.astype(np.float32)
for classifier in (LogisticRegression(), RandomForestClassifier(5, random_state=0), KNeighborsClassifier()):
    pipeline = make_pipeline(StandardScaler(), classifier).fit(flowers, species)
    labels = run(to_onnx(pipeline, flowers[:1]), {"X": flowers})[0]
    assert (labels == pipeline.predict(flowers)).mean() > 0.98
