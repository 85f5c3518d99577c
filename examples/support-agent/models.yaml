# For trying the example with no provider.
default: {model: scripted, script: script.yaml}
