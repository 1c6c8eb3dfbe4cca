"""Hot loops written once in C++ (`source/`), with one launcher for the CPU and one for Metal."""
