#pragma once

#include <utility>

namespace collectives {

template <typename Signature>
class FunctionRef;

// A reference to a callable, which must outlive it. Unlike std::function it never allocates.
template <typename Result, typename... Parameters>
class FunctionRef<Result(Parameters...)> {
 public:
  template <typename Callable>
  FunctionRef(const Callable& callable)  // NOLINT(google-explicit-constructor): stands for a lambda
      : callable_(&callable), invoke_([](const void* erased, Parameters... arguments) -> Result {
          return (*static_cast<const Callable*>(erased))(std::forward<Parameters>(arguments)...);
        }) {}

  Result operator()(Parameters... arguments) const {
    return invoke_(callable_, std::forward<Parameters>(arguments)...);
  }

 private:
  const void* callable_;
  Result (*invoke_)(const void*, Parameters...);
};

}  // namespace collectives
