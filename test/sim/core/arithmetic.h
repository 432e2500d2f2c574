// A card's arithmetic, which is deliberately not the package's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace standin {

enum class Type : uint8_t { Byte, Int, Unsigned, Long, Half, Brain, Single, Double };
enum class Fold : uint8_t { None, Least, Add, Greatest, Multiply, Mean };

size_t widthOf(Type type);

// Folds from the last input to the first, and rounds to `type` at each step. Least and Greatest
// are bare comparisons, with no rule for NaN or the sign of zero.
void foldInputs(Type type, Fold fold, const std::vector<const std::byte*>& inputs,
                std::byte* output, size_t count);

}  // namespace standin
