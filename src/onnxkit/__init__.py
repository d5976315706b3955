"""onnxkit"""
