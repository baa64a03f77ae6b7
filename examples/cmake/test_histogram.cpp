// Under a fault it may fail, but it must not crash, leak or pass with a wrong answer.
#include <iostream>
#include <stdexcept>

#include "histogram.h"

int main() try {
    std::vector<unsigned> bins = histogram("abracadabra");
    std::cout << "a: " << bins['a'] << ", b: " << bins['b'] << ", z: " << bins['z'] << "\n";
    return bins['a'] != 5 || bins['b'] != 2 || bins['z'] != 0;
} catch (const std::runtime_error &error) {
    std::cerr << error.what() << "\n";
    return 1;
}
