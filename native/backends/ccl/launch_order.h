// A card has few hardware queues, each of which runs in order. Two communicators whose work reached
// one queue in different orders on two ranks would wait for each other for ever, and so would two
// that connect at once on a shared thread. So work goes to the library only while it has its card
// to itself on every rank that takes part.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "runtime/waiter.h"

namespace collectives {

class Group;

// One for each card. Any thread may use it.
class Turnstile {
 public:
  Turnstile();

 private:
  friend class Turn;
  friend class LaunchOrder;

  // A time on a logical clock, and a number that breaks ties. The lowest goes first on every card.
  using Ticket = std::pair<uint64_t, uint64_t>;

  std::mutex mutex_;
  Ticket clock_;
  std::set<Ticket> waiting_;
  const Waiter* holder_ = nullptr;
  std::atomic<int> communicators_{0};
};

// A place in a card's line, and then the card itself, until it is destroyed.
class Turn {
 public:
  // Each rank that takes part gives some bytes and gets everyone's.
  using Exchange = std::function<std::vector<std::string>(const std::string&)>;

  Turn(Turnstile& turnstile, Waiter& waiter) : turnstile_(turnstile), waiter_(waiter) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

  // Goes ahead of everyone and asks no peer, which only one communicator of a card may do.
  void seize();

  // No card is held until all ranks have `arrived`, so a late one delays no other communicator.
  void agree(const Exchange& exchange, bool arrived);

 private:
  using Ticket = Turnstile::Ticket;

  Ticket propose();
  void enlist(Ticket ticket);
  bool tryHold();
  void letGo();
  void leaveLine();

  Turnstile& turnstile_;
  Waiter& waiter_;
  std::optional<Ticket> ticket_;
};

// How one communicator gets its turns.
class LaunchOrder {
 public:
  // With no turnstile, work always goes ahead at once.
  LaunchOrder(std::shared_ptr<Turnstile> turnstile, Group& group);
  LaunchOrder(const LaunchOrder&) = delete;
  LaunchOrder& operator=(const LaunchOrder&) = delete;
  ~LaunchOrder();

  // Collective, and first. Returns once every rank has called it.
  void meet(Waiter& waiter);

  // Collective: other communicators are about to share the cards.
  void expectCompany() { alone_ = false; }

  // Collective. `arrived` says that every rank is known to have reached this call.
  template <typename Work>
  void withAll(bool arrived, Waiter& waiter, const Work& work) {
    inTurn(kEveryone, arrived, waiter, work);
  }

  // The peer does the same.
  template <typename Work>
  void withPeer(int peer, Waiter& waiter, const Work& work) {
    inTurn(peer, false, waiter, work);
  }

 private:
  static constexpr int kEveryone = -1;

  template <typename Work>
  void inTurn(int partner, bool arrived, Waiter& waiter, const Work& work) {
    if (turnstile_ == nullptr) return work();
    Turn turn(*turnstile_, waiter);
    take(turn, partner, arrived, waiter);
    work();
  }

  void take(Turn& turn, int partner, bool arrived, Waiter& waiter);

  const std::shared_ptr<Turnstile> turnstile_;
  Group& group_;
  bool alone_ = false;  // on every rank's card when it was made, so its collectives need no votes
};

}  // namespace collectives
