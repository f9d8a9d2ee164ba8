// Declares and parses the `cluster.*` config keys.

#include "runtime/cluster/options.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/base/errors.h"
#include "runtime/config/config_writer.h"
#include "runtime/config/schema.h"
#include "runtime/config/spelling.h"
#include "runtime/network/discovery.h"
#include "runtime/network/interfaces.h"

namespace sluice {
namespace {

constexpr int kMaxNodes = 4096;
constexpr std::size_t kMaxSbatchOptions = 1000;

Option sbatch_option(std::string key, std::vector<std::string>& words) {
  const auto read = [&words](const Setting& setting) {
    words.clear();
    for (const Setting& item : setting.items(kMaxSbatchOptions)) {
      if (words.emplace_back(item.text()).starts_with("--")) continue;
      throw UserError("write each as --name=value, not '{:.60}'", words.back());
    }
  };
  return {.key = std::move(key),
          .values = "a list",
          .help =
              "Each node's `sbatch` command gets these further options, such as `[--partition=gpu, "
              "--time=4:00:00]`.",
          .read = read,
          .write = [&words] { return Json(words); },
          .structured = true,
          .schema = schema::one_or_list_of(schema::text())};
}

OptionSet options_of(NodeType& type) {
  OptionSet options;
  type.resources.declare_offer(options, "");
  options.add("min", type.min, {0, kMaxNodes}, "");
  options.add("max", type.max, {0, kMaxNodes}, "");
  options.add("cost", type.cost, {0, 1e9}, "auto", "The cost of one node, in any unit.");
  options.add(sbatch_option("slurm_options", type.slurm_options));
  return options;
}

NodeType read_node_type(const std::string& name, const Json& settings) {
  check_host_name(name);
  if (!settings.is_object()) throw UserError("write {0} as {0}: {{cpus: 4, max: 2}}", name);
  NodeType type{name};
  const OptionSet options = options_of(type);
  for (const auto& item : settings.items()) {
    const auto option = std::ranges::find(options.all(), item.key(), &Option::key);
    if (option == options.all().end()) {
      throw UserError("{}: {}", name, explain_unknown_key(item.key(), options));
    }
    try {
      option->read({item.value(), {}});
    } catch (const UserError& error) {
      throw UserError("{}.{}: {}", name, item.key(), error.what());
    }
  }
  if (type.resources.cpus.value_or(0) == 0) throw UserError("{}.cpus is required", name);
  if (!settings.contains("max")) type.max = std::max(type.max, type.min);
  if (type.min > type.max) throw UserError("{0}.min is above {0}.max", name);
  return type;
}

Option node_types_option(std::vector<NodeType>& types) {
  const auto read = [&types](const Setting& setting) {
    types.clear();
    if (setting.value.is_null()) return;
    if (!setting.value.is_object()) throw UserError("expected a map, as {{small: {{cpus: 4}}}}");
    for (const auto& item : setting.value.items()) {
      types.push_back(read_node_type(item.key(), item.value()));
    }
    const auto priced = std::ranges::count_if(types, [](auto& type) { return type.cost >= 0; });
    if (priced != 0 && priced != std::ssize(types)) throw UserError("give all a cost, or none");
  };
  const auto write = [&types] {
    Json all = Json::object();
    for (NodeType& type : types) all[type.name] = to_json(options_of(type));
    return all;
  };
  NodeType usual;
  return {.key = "cluster.node_types",
          .values =
              "a map of names to `cpus`, `gpus`, `memory`, `resources`, `min`, `max`, `cost` "
              "and `slurm_options`",
          .help =
              "The autoscaler may start these types of node. If none is given, Slurm and Ray get "
              "one type for each kind of actor.",
          .read = read,
          .write = write,
          .structured = true,
          .schema = schema::or_unset(schema::map_of(schema::of(options_of(usual))))};
}

std::string listen_address(const Setting& setting) {
  split_address(setting.text());
  return setting.text();
}

std::string discovery_store(const Setting& setting) {
  if (setting.text().find("://") == std::string::npos) return absolute_path(setting);
  listing_in(setting.text(), "");
  return setting.text();
}

}  // namespace

void ClusterOptions::declare(OptionSet& options) {
  options.add_choice(
      "cluster.launcher", launcher, {"local", "slurm", "ray"},
      "This system starts *nodes*, which are [further "
      "hosts](clusters.md#slurm-ray-and-the-autoscaler) that Sluice's autoscaler asks for.");
  options.add_text(
      "cluster.listen", listen, "HOST or HOST:PORT", listen_address,
      "Other machines can join the trial at this address. HOST is an IP address, a host name, a "
      "network interface or `auto`. With Slurm or Ray, the default is `auto`.");
  options.add_text("cluster.key_file", key_file, "a path", absolute_path,
                   "This file holds the secret key that other machines need in order to join, and "
                   "is made if it is missing. The default is `key` in the trial's folder.");
  options.add_text("cluster.discovery", discovery, "a folder, or redis://HOST:PORT",
                   discovery_store,
                   "The trial lists its address here as well as in its own folder, so that other "
                   "machines can find it by name.");
  head.declare_offer(options, "cluster.");
  options.add(node_types_option(node_types));
  options.add("cluster.poll", poll, std::chrono::milliseconds(100),
              "The autoscaler checks this often whether to add or remove nodes.");
  options.add("cluster.idle_timeout", idle_timeout, std::chrono::seconds(1),
              "The autoscaler releases a node that has had no actor for this long. With "
              "`rollout.max_count`, this is also the shortest time between changes to the number "
              "of rollout actors.");
  options.add_text("cluster.program", program, "a path or a program's name", program_name,
                   "This is the path of `sluice` on the nodes. Set it if that path differs from "
                   "the launcher's.");
  options.add(sbatch_option("cluster.slurm_options", slurm_options));
  options.add_text(
      "cluster.ray_python", ray_python, "a path or a program's name", program_name,
      "Sluice talks to Ray through this Python, which must have the cluster's `ray` package.");
}

void check_host_name(const std::string& name) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '_' || c == '-';
  };
  if (!name.empty() && name.size() <= 80 && name[0] != '-' && std::ranges::all_of(name, allowed)) {
    return;
  }
  throw UserError("'{:.80}' is no name: use up to 80 letters, digits and ._-", name);
}

}  // namespace sluice
