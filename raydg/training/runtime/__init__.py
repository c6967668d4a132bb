"""The machine and the process that a run trains in: the device, its faults and its checks."""
