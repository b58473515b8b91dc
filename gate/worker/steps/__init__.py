"""One module for each conversion, with `convert(source, target, options)` on paths. The converters are upstream's."""

# A step's name in the config, and its module.
CONVERTERS = {"fp16": "fp16", "int8": "int8", "int8-static": "int8_static", "optimize": "optimize", "opset": "opset"}
CALIBRATED = {"int8-static"}  # these take the samples too
