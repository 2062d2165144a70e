"""Run the networks that read the full resolution in 8-bit integers, with ONNX Runtime on the CPU.

int8 finds the few places that matter, and the float network then measures them, so the results are its own.

The integer network is made from the float weights each time that they are loaded. So there is no file to go stale, and
a retrained model is treated as the shipped one is.
"""
