// Writes the JSON of status reports and traces.
#pragma once

#include <array>
#include <cstdio>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace collectives {

// Replaces control characters with JSON's escapes, so that `text` cannot command a terminal.
inline std::string escapeControls(std::string_view text) {
  std::string escaped;
  for (size_t index = 0; index < text.size(); ++index) {
    auto code = static_cast<unsigned char>(text[index]);
    // UTF-8 has U+0080 to U+009F, the second set of control characters, as 0xc2 and their code.
    const bool isC1 = code == 0xc2 && index + 1 < text.size() &&
                      static_cast<unsigned char>(text[index + 1]) < 0xa0;
    if (isC1) code = text[++index];
    if (isC1 || code < 0x20 || code == 0x7f) {
      std::array<char, 8> escape{};
      escaped.append(escape.data(), std::snprintf(escape.data(), escape.size(), "\\u%04x", code));
    } else {
      escaped += static_cast<char>(code);
    }
  }
  return escaped;
}

class JsonObject {
 public:
  template <typename Value>
  JsonObject& set(const char* key, const Value& value) {
    fields_ += (fields_.empty() ? "" : ",") + encode(key) + ":" + encode(value);
    return *this;
  }

  std::string text() const { return "{" + fields_ + "}"; }

 private:
  template <typename Value>
  static std::string encode(const std::vector<Value>& values) {
    std::string items;
    for (const Value& value : values) items += (items.empty() ? "" : ",") + encode(value);
    return "[" + items + "]";
  }

  template <typename Value>
  static std::string encode(const Value& value) {
    if constexpr (std::is_same_v<Value, JsonObject>) {
      return value.text();
    } else if constexpr (std::is_same_v<Value, bool>) {
      return value ? "true" : "false";
    } else if constexpr (std::is_integral_v<Value>) {
      return std::to_string(value);
    } else {
      std::string quoted;
      for (const char character : std::string_view(value)) {
        if (character == '"' || character == '\\') quoted += '\\';
        quoted += character;
      }
      return '"' + escapeControls(quoted) + '"';
    }
  }

  std::string fields_;
};

}  // namespace collectives
