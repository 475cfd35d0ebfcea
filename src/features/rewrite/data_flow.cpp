#include "features/rewrite/data_flow.hpp"

#include "features/rewrite/condition.hpp"

namespace sluice::features::rewrite {
namespace {

using Variables = std::set<const Variable*>;

std::vector<Template> texts_of(const Directive& directive, Loader& loader) {
  if (directive.name == "if") return Condition{directive, loader}.texts();
  if (directive.name == "set" || directive.name == "rewrite") return {loader.compile(directive[1])};
  if (directive.name == "return") return {loader.compile(directive.args.back())};
  return {};
}

// What a directive reads and writes, and whether it can end the phase. An `if` includes the directives inside it.
struct Effects {
  void add(const Directive& directive, Sources missing, Loader& loader) {
    for (const Template& text : texts_of(directive, loader)) {
      loader.require_values(text, missing, directive);
      for (const Template::Part& part : text.parts()) {
        if (part.variable && !part.is_capture) reads.insert(part.variable);
      }
    }
    if (directive.name == "set") writes.insert(&loader.define_variable(directive[0]));
    may_end_phase |= directive.name == "return" || directive.name == "rewrite" || directive.name == "break";
    if (directive.name != "if") return;
    for (const Variable* group : Condition{directive, loader}.groups()) writes.insert(group);
    for (const auto& child : directive.children) add(*child, missing, loader);
  }

  Variables reads;
  Variables writes;
  bool may_end_phase = false;
};

bool overlap(const Variables& some, const Variables& others) {
  return std::ranges::any_of(some, [&others](const Variable* one) { return others.contains(one); });
}

void record_groups(const Directive& branch, Loader& loader) {
  const Condition condition{branch, loader};
  const Template subject = condition.texts().front();
  for (const Variable* group : condition.groups()) loader.derive(*group, subject, ~Sources{});
  if (!condition.has_groups()) return;
  const Template numbered = loader.compile(Argument{branch, branch.position, "$1$2$3$4$5$6$7$8$9"});
  for (const Template::Part& part : numbered.parts()) loader.derive(*part.variable, subject, source::credential);
}

}  // namespace

void DataFlow::record_assignment(const Directive& set, Loader& loader) const {
  const Variable& variable = loader.define_variable(set[0]);
  const Template value = loader.compile(set[1]);
  loader.derive(variable, value, ~Sources{});
  // A variable that is only ever set to "" is declared for Lua to fill, perhaps with a secret.
  if (!set_non_empty_.contains(&variable) && only_set_.contains(&variable)) {
    loader.add_sources(variable, source::script | source::credential);
  }
  if (set.parent->name != "if") return;
  const bool copies_a_group = std::ranges::any_of(value.parts(), &Template::Part::is_capture);
  for (const Template& text : texts_of(*set.parent, loader)) {
    loader.derive(variable, text, copies_a_group ? ~Sources{} : source::late);
  }
}

void DataFlow::record_sources(Loader& loader) {
  for (const Directive* set : loader.everywhere("set")) {
    only_set_.insert(&loader.define_variable((*set)[0]));
    if ((*set)[1] != "") set_non_empty_.insert(&loader.define_variable((*set)[0]));
  }
  for (const Directive* set : loader.everywhere("auth_request_set"))
    only_set_.erase(&loader.define_variable((*set)[0]));
  for (const Directive* set : loader.everywhere("set")) record_assignment(*set, loader);
  for (const Directive* branch : loader.everywhere("if")) record_groups(*branch, loader);
}

std::set<const Directive*> DataFlow::postponed_in(const Directive& block, Loader& loader) const {
  // A server's directives run before the location is chosen, so they cannot wait for its authentication.
  const Sources checks = block.name == "location" ? checks_in(block, loader) & source::authentication : 0;
  const auto is_identity = [&](const Variable* one) { return (one->sources & checks) && !only_set_.contains(one); };
  std::set<const Directive*> postponed;
  Effects late;
  for (const auto& child : block.children) {
    Effects own;
    own.add(*child, source::late & ~checks, loader);
    const bool waits = std::ranges::any_of(own.reads, is_identity) || overlap(own.reads, late.writes) ||
                       overlap(own.writes, late.reads) || overlap(own.writes, late.writes) ||
                       (own.may_end_phase && late.may_end_phase);
    if (!waits) continue;
    postponed.insert(child.get());
    late.reads.merge(own.reads);
    late.writes.merge(own.writes);
    late.may_end_phase |= own.may_end_phase;
  }
  return postponed;
}

}  // namespace sluice::features::rewrite
