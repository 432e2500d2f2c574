#pragma once

namespace collectives {

// A borrowed predicate. Unlike std::function it never allocates.
class Condition {
 public:
  template <typename Predicate>
  Condition(const Predicate& predicate)  // NOLINT(google-explicit-constructor): stands for a lambda
      : predicate_(&predicate),
        test_([](const void* erased) { return (*static_cast<const Predicate*>(erased))(); }) {}

  bool operator()() const { return test_(predicate_); }

 private:
  const void* predicate_;
  bool (*test_)(const void*);
};

}  // namespace collectives
