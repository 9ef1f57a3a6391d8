// What device code uses from this header is built into NVRTC.
