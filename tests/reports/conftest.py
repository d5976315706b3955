import pytest
from support.reported import quantized_classifiers


@pytest.fixture(scope="session")
def classifiers(tmp_path_factory):
    return quantized_classifiers(tmp_path_factory.mktemp("classifiers"))
