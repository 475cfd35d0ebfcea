#include "redis/cluster_client.hpp"

#include <set>

#include <nlohmann/json.hpp>

namespace sluice::redis {
namespace {

constexpr Duration map_lifetime{10'000};
constexpr Duration time_between_map_checks{250};
constexpr Duration pause_before_trying_again{10};
// Redis refuses a call on several keys while their slot is migrating. The call has no effect, so it is retried.
constexpr Duration longest_migration{10'000};
constexpr int most_redirections = 16;

}  // namespace

ClusterClient::Node::Node(ClusterClient& client, const Address& address)
    : dialer(client.loop(), address.server),
      pool(
          client.loop(), client.deployment(),
          [this, &settings = client.settings()] { return open_connection(dialer, settings, settings.login); },
          "node " + address.shown + " of " + client.deployment().subject(),
          [&client] { return client.query_primary_status(); }) {}

ClusterClient::ClusterClient(Loop& loop, const std::shared_ptr<const Deployment>& deployment)
    : Client(loop, deployment), owners_(slot_count) {
  for (const Address& seed : settings().addresses) node_at(seed).is_seed = true;
  refresh_task_ = refresh_map_periodically();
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
    deployment().alerts.log_primary_change(before->dialer.server().text(), node->dialer.server().text());
  }
}

// A gateway that is cut off together with a minority of the primaries cannot know what the rest have decided.
Task<PrimaryStatus> ClusterClient::query_primary_status() const {
  int up_minus_down = 0;
  for (const auto& [address, node] : nodes_) {
    if (node->slots > 0) up_minus_down += node->pool.available() ? 1 : -1;
  }
  co_return PrimaryStatus{up_minus_down > 0 ? PrimaryStatus::Verdict::confirmed : PrimaryStatus::Verdict::unconfirmed};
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

std::vector<std::string> ClusterClient::routing_key_per_primary() const {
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

Task<ConnectResult> ClusterClient::open_dedicated() {
  const std::shared_ptr<Node> node = any_node();
  ConnectResult opened = co_await open_connection(node->dialer, settings(), settings().login);
  co_return opened;
}

Task<RedisResult> ClusterClient::route(const RedisWords& command, std::string_view key, Durability* durability) {
  const Instant started = Clock::now();
  Instant deadline = started + settings().timeout;
  const int slot = slot_of(key);
  Node* ask_target = nullptr;
  for (int redirections = 0;;) {
    Node* known = ask_target ? ask_target : owners_[slot];
    const std::shared_ptr<Node> node = known ? known->shared_from_this() : any_node();
    RedisResult result = co_await node->pool.call(command, durability, std::exchange(ask_target, nullptr) != nullptr);
    if (result.is_error("TRYAGAIN") && Clock::now() - started < longest_migration) {
      co_await sleep_for(loop(), pause_before_trying_again);
      deadline = Clock::now() + settings().timeout;
      redirections = 0;
      continue;
    }
    if (result.ok() || Clock::now() >= deadline || redirections == most_redirections) co_return result;
    ++redirections;
    // Another seed may be up.
    if (!known && result.outcome() == RedisResult::Outcome::not_sent) continue;
    const std::optional<Redirection> redirection = read_redirection(result.value().text(), node->dialer.server());
    if (!redirection) co_return result;
    Node& next = node_at({redirection->to, redirection->to.text()});
    if (redirection->permanent) {
      assign(redirection->slot, &next);
      map_due_ = {};
    } else {
      ask_target = &next;
    }
  }
}

Task<> ClusterClient::refresh_map_periodically() {
  while (true) {
    if (Clock::now() >= map_due_ || slots_served() < slot_count) co_await refresh_map();
    co_await sleep_for(loop(), time_between_map_checks);
    // No node's task is running at this point, so unused nodes can be destroyed safely.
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
