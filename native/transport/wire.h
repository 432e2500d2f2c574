// The wire format of messages between ranks. Values are copied as they lie in memory, since all
// ranks run one version, on hosts of one byte order.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "core/error.h"

namespace collectives {

class Writer {
 public:
  template <typename Value>
  Writer& put(const Value& value) {
    static_assert(std::is_trivially_copyable_v<Value>);
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }

  Writer& putText(std::string_view text) {
    put<uint64_t>(text.size());
    bytes_.append(text);
    return *this;
  }

  // An error takes the rest of the message, so it must come last.
  Writer& putError(const Error& error) {
    put(error.code).putText(error.message);
    putOptional(error.status).putOptional(error.observer);
    for (const int rank : error.ranks) put(rank);
    return *this;
  }

  std::string take() { return std::move(bytes_); }

 private:
  Writer& putOptional(std::optional<int> value) {
    return put(value.has_value()).put(value.value_or(0));
  }

  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <typename Value>
  Value get() {
    Value value;
    std::memcpy(static_cast<void*>(&value), next(sizeof value).data(), sizeof value);
    return value;
  }

  std::string getText() { return std::string(next(get<uint64_t>())); }

  Error getError() {
    Error error{get<ErrorCode>(), getText()};
    error.status = getOptional();
    error.observer = getOptional();
    while (!atEnd()) error.ranks.push_back(get<int>());
    return error;
  }

  bool atEnd() const { return rest_.empty(); }

 private:
  std::optional<int> getOptional() {
    const bool hasValue = get<bool>();
    const int value = get<int>();
    return hasValue ? std::optional(value) : std::nullopt;
  }

  std::string_view next(size_t bytes) {
    if (bytes > rest_.size()) throw Error(ErrorCode::Backend, "A peer sent a truncated message");
    const std::string_view piece = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return piece;
  }

  std::string_view rest_;
};

}  // namespace collectives
