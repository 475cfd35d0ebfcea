#include "redis/cluster_client.hpp"

#include <set>

#include <nlohmann/json.hpp>

namespace sluice::redis {
namespace {

constexpr Duration map_lifetime{10'000};
constexpr Duration time_between_map_checks{250};
constexpr Duration pause_before_trying_again{10};
// A call on several keys cannot run while their slot is half moved, and nothing has happened when it is refused.
constexpr Duration longest_migration{10'000};
constexpr int most_redirections = 16;

}  // namespace

ClusterClient::Node::Node(ClusterClient& client, const Address& address)
    : dialer(client.loop(), address.server),
      pool(
          client.loop(), client.deployment(),
          [this, &settings = client.settings()] { return open_connection(dialer, settings, settings.login); },
          "node " + address.shown + " of " + client.deployment().subject(),
          [&client] { return client.ask_standing(); }) {}

ClusterClient::ClusterClient(Loop& loop, const std::shared_ptr<const Deployment>& deployment)
    : Client(loop, deployment), owners_(slot_count) {
  for (const Address& seed : settings().addresses) node_at(seed).is_seed = true;
  keeper_ = keep_map();
}

ClusterClient::Node& ClusterClient::node_at(const Address& address) {
  std::shared_ptr<Node>& node = nodes_[address.server];
  if (!node) node = std::make_shared<Node>(*this, address);
  return *node;
}

std::shared_ptr<ClusterClient::Node> ClusterClient::any_node() {
  std::shared_ptr<Node> node;
  for (std::size_t tried = 0; tried < nodes_.size() && !(node && node->pool.available()); ++tried) {
    node = std::next(nodes_.begin(), static_cast<std::ptrdiff_t>(turn_++ % nodes_.size()))->second;
  }
  return node;
}

void ClusterClient::assign(int slot, Node* node) {
  Node* const before = std::exchange(owners_[slot], node);
  ++node->slots;
  if (before && --before->slots == 0) {
    deployment().alerts.note_move(before->dialer.server().text(), node->dialer.server().text());
  }
}

// A gateway that is cut off together with a minority of the primaries cannot know what the rest have decided.
Task<Standing> ClusterClient::ask_standing() const {
  int lead = 0;
  for (const auto& [address, node] : nodes_) {
    if (node->slots > 0) lead += node->pool.available() ? 1 : -1;
  }
  co_return Standing{lead > 0 ? Standing::Verdict::confirmed : Standing::Verdict::unconfirmed};
}

int ClusterClient::slots_served() const {
  int slots = 0;
  for (const auto& [address, node] : nodes_) slots += node->pool.available() ? node->slots : 0;
  return slots;
}

bool ClusterClient::available(std::string_view key) const {
  if (const Node* owner = owners_[slot_of(key)]) return owner->pool.available();
  return std::ranges::any_of(nodes_, [](const auto& entry) { return entry.second->pool.available(); });
}

std::vector<std::string> ClusterClient::keys_to_every_server() const {
  std::set<const Node*> wanted{owners_.begin(), owners_.end()};
  std::vector<std::string> keys;
  if (wanted.contains(nullptr)) return keys;
  for (int number = 0; !wanted.empty(); ++number) {
    std::string key = std::to_string(number);
    if (wanted.erase(owners_[slot_of(key)]) > 0) keys.push_back(std::move(key));
  }
  return keys;
}

Task<std::uint64_t> ClusterClient::memory_limit(std::string_view key) {
  Node* owner = owners_[slot_of(key)];
  const std::shared_ptr<Node> node = owner ? owner->shared_from_this() : any_node();
  const std::uint64_t limit = co_await node->pool.memory_limit();
  co_return limit;
}

Task<Opened> ClusterClient::open_apart() {
  const std::shared_ptr<Node> node = any_node();
  Opened opened = co_await open_connection(node->dialer, settings(), settings().login);
  co_return opened;
}

Task<RedisResult> ClusterClient::route(const RedisWords& command, std::string_view key, Durability* durability) {
  const Instant started = Clock::now();
  Instant deadline = started + settings().timeout;
  const int slot = slot_of(key);
  Node* asked_for = nullptr;
  for (int detours = 0;;) {
    Node* known = asked_for ? asked_for : owners_[slot];
    const std::shared_ptr<Node> node = known ? known->shared_from_this() : any_node();
    RedisResult result = co_await node->pool.call(command, durability, std::exchange(asked_for, nullptr) != nullptr);
    if (result.is_error("TRYAGAIN") && Clock::now() - started < longest_migration) {
      co_await sleep_for(loop(), pause_before_trying_again);
      deadline = Clock::now() + settings().timeout;
      detours = 0;
      continue;
    }
    if (result.ok() || Clock::now() >= deadline || detours == most_redirections) co_return result;
    ++detours;
    if (!known && result.outcome() == RedisResult::Outcome::not_sent) continue;  // another seed may be up
    const std::optional<Redirection> redirection = read_redirection(result.value().text(), node->dialer.server());
    if (!redirection) co_return result;
    Node& next = node_at({redirection->to, redirection->to.text()});
    if (redirection->permanent) {
      assign(redirection->slot, &next);
      map_due_ = {};
    } else {
      asked_for = &next;
    }
  }
}

Task<> ClusterClient::keep_map() {
  while (true) {
    if (Clock::now() >= map_due_ || slots_served() < slot_count) co_await refresh_map();
    co_await sleep_for(loop(), time_between_map_checks);
    // Here no node's own task is running, so one can be destroyed.
    std::erase_if(nodes_, [](const auto& entry) {
      return !entry.second->is_seed && entry.second->slots == 0 && entry.second.use_count() == 1;
    });
  }
}

Task<> ClusterClient::refresh_map() {
  const RedisWords question{"CLUSTER", "SLOTS"};
  const std::shared_ptr<Node> node = any_node();
  const RedisResult answer = co_await node->pool.call(question);
  if (!answer.ok()) co_return;
  for (const SlotRange& range : read_slot_ranges(answer.value(), node->dialer.server())) {
    Node& owner = node_at({range.primary, range.primary.text()});
    for (int slot = range.first; slot <= range.last; ++slot) assign(slot, &owner);
  }
  map_due_ = Clock::now() + map_lifetime;
}

void ClusterClient::report(nlohmann::json& status) const {
  const int served = slots_served();
  status["status"] = served == slot_count ? "up" : served == 0 ? "down" : "degraded";
  status["topology"] = "cluster";
  status["slots_served"] = served;
}

}  // namespace sluice::redis
