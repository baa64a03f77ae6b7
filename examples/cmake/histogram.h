#pragma once
#include <string>
#include <vector>

// How often each of the 256 bytes occurs. Throws std::runtime_error if CUDA fails.
std::vector<unsigned> histogram(const std::string &text);
