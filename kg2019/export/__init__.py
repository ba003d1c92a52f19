"""Conversion of Keras networks to float32 and int8 ONNX graphs."""
