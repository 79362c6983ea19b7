"""The layers and energies. Each declares its options, asks for its parameters, and adds operations to the graph.

fprop, bprop and bbprop all follow from those operations. `registry` lists what a YAML file may name.
"""
