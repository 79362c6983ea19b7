"""Files of other programs: EBLearn's configurations and weights come in, and ONNX goes out."""
