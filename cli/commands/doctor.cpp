// Implements `sluice doctor`, which checks this installation and machine, and gives a remedy for
// each problem.

#include <fmt/ranges.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

#include "cli/commands/commands.h"
#include "cli/launcher/gpus.h"
#include "cli/process/actor_process.h"
#include "cli/process/console.h"
#include "cli/process/engine_facts.h"
#include "cli/process/installation.h"
#include "cli/trials/trial_names.h"
#include "model/ops/cpu/lanes.h"
#include "model/spec/precision.h"
#include "runtime/base/errors.h"
#include "runtime/os/machine.h"
#include "runtime/wire/serialize.h"

namespace sluice {
namespace {

class Findings {
 public:
  static constexpr int kIndent = 19;  // The column at which a finding's text starts.

  static void fine(const char* part, const std::string& text) { show("ok", part, text); }

  // A note means that Sluice works, but more slowly or without some feature.
  static void note(const char* part, const std::string& text, const std::string& remedy) {
    show("note", part, text);
    show("", "", remedy);
  }

  void problem(const char* part, const std::string& text, const std::string& remedy) {
    show("PROBLEM", part, text);
    show("", "", remedy);
    any_problem_ = true;
  }

  [[nodiscard]] bool any_problem() const { return any_problem_; }

 private:
  static void show(const char* severity, const char* part, const std::string& text) {
    print(fmt::format("{:9}{:{}}{}", severity, part, kIndent - 9, text));
  }

  bool any_problem_ = false;
};

std::string gigabytes(auto bytes) {
  return fmt::format("{:.1f} GB", static_cast<double>(bytes) / 1e9);
}

void examine_machine(Findings& findings) {
  utsname system{};
  ::uname(&system);
  Findings::fine("Sluice", fmt::format("{}, as {}", SLUICE_VERSION, own_executable().string()));
  const std::string kernel = fmt::format("Linux {} on {}", +system.release, +system.machine);
  if (::strverscmp(system.release, "5.3") >= 0) {
    Findings::fine("System", kernel);
  } else {
    findings.problem("System", kernel, "Sluice needs Linux 5.3 or newer.");
  }
  const int lanes = cpu::lanes_in_use();
  const std::map<int, const char*> vectors{{4, "no AVX2"}, {8, "AVX2"}, {16, "AVX-512"}};
  const std::string cpu =
      fmt::format("{} cores with {}, fastest in {}; {} of memory", cpu_count(), vectors.at(lanes),
                  fastest_precision_on_cpu() == Precision::kBfloat16 ? "bfloat16" : "float32",
                  gigabytes(memory_bytes()));
  if (lanes > 4) return Findings::fine("CPU", cpu);
  Findings::note("CPU", cpu,
                 "Language models will be slow on it. Use a GPU, or an x86 CPU with AVX2.");
}

void examine_gpus(Findings& findings, const gpu::Versions& versions, StopRequests& stop) {
  if (!gpu::has_driver()) {
    return Findings::note("GPUs", "None, as there is no NVIDIA driver. Training uses the CPU",
                          "If there is a GPU, install its driver. A container needs --gpus all.");
  }
  if (!may_have_gpus())
    return Findings::note("GPUs", "All are hidden", "Unset CUDA_VISIBLE_DEVICES to use them.");
  const gpu::Survey survey = survey_gpus(stop);
  if (survey.cards.empty()) {
    findings.problem(
        "GPUs", "None can be used: " + survey.why_none,
        versions.cuda.empty()
            ? "Or set CUDA_VISIBLE_DEVICES= to use the CPU."
            : fmt::format("The driver must run CUDA {}, and runs {}. Update it, or check "
                          "CUDA_VISIBLE_DEVICES.",
                          versions.cuda, versions.driver.empty() ? "none" : versions.driver));
  }
  for (const gpu::DeviceProperties& card : survey.cards) {
    const std::string text =
        fmt::format("{} (sm_{}), {} free", card.name, card.capability, gigabytes(card.free_bytes));
    if (card.capability < gpu::kMinCapability) {
      findings.problem("GPU", text,
                       "Sluice needs Ampere or newer. Hide it with CUDA_VISIBLE_DEVICES.");
    } else {
      Findings::fine("GPU", text);
    }
  }
}

void examine_engine(Findings& findings, StopRequests& stop) try {
  const auto facts =
      from_msgpack<EngineFacts>(stop.output_of({{engine_program(), "facts"}}, "sluice-engine"));
  Findings::fine("LibTorch", facts.libtorch);
  if (facts.gpu.cuda.empty()) {
    Findings::note(
        "CUDA", "This build has no CUDA, and no NCCL",
        "For GPUs, put the CUDA Toolkit's nvcc on the PATH, and build or install Sluice again.");
  } else if (!facts.cuda_error.empty()) {
    findings.problem("CUDA", facts.cuda_error,
                     fmt::format("Install torch=={} for CUDA {}, with all that it depends on.",
                                 facts.libtorch, facts.gpu.cuda));
  } else {
    Findings::fine("CUDA", facts.gpu.cuda);
    Findings::fine("NCCL", facts.gpu.nccl);
  }
  examine_gpus(findings, facts.gpu, stop);
} catch (const std::runtime_error& error) {
  findings.problem("LibTorch", error.what(),
                   "The PyTorch that Sluice was built against has changed or moved. Put it back, "
                   "or build or install Sluice again.");
}

void examine_python(Findings& findings, StopRequests& stop) try {
  const std::string python = worker_python();
  const Json survey = Json::parse(stop.output_of(worker_command({"survey"}), python.c_str()));
  Findings::fine("Python",
                 fmt::format("{}, as {}", survey.at("python").get<std::string>(), python));
  std::vector<std::string> working;
  for (const auto& item : survey.at("versions").items())
    working.push_back(item.key() + " " + item.value().get<std::string>());
  if (!working.empty()) Findings::fine("Packages", fmt::to_string(fmt::join(working, ", ")));
  const std::string install = shell_word(python) + " -m pip install ";
  for (const auto& item : survey.at("optional").items())
    Findings::note("Packages", item.value(),
                   fmt::format("To use it, run: {}{}", install, item.key()));
  const std::vector<std::string> errors = survey.at("errors");
  if (errors.empty()) return;
  findings.problem("Packages",
                   fmt::to_string(fmt::join(errors, "\n" + std::string(Findings::kIndent, ' '))),
                   fmt::format("Run: {}-r {}", install, shell_word(shipped("requirements.txt"))));
} catch (const UserError& error) {
  findings.problem("Python", error.what(), "Until then, only the built-in tasks can run.");
} catch (const std::runtime_error& error) {
  findings.problem("Python", error.what(),
                   fmt::format("Set {} to a Python of 3.11 or newer.", kPythonVariable));
}

void examine_runs(Findings& findings) {
  constexpr std::uintmax_t kLittleRoom = 10e9;
  fs::path folder = runs_folder();
  std::error_code unknown;
  while (!fs::exists(folder, unknown) && folder.has_relative_path()) folder = folder.parent_path();
  const std::uintmax_t room = fs::space(folder, unknown).available;
  const std::string text =
      fmt::format("They go to {}, with {} free", runs_folder().string(), gigabytes(room));
  if (!fs::is_directory(folder, unknown) || ::access(folder.c_str(), W_OK) != 0) {
    findings.problem("Trials", folder.string() + " is not a folder that can be written to",
                     "Set SLUICE_RUNS to one.");
  } else if (room < kLittleRoom) {
    Findings::note("Trials", text,
                   "A checkpoint takes 12 bytes a parameter. SLUICE_RUNS chooses another disk.");
  } else {
    Findings::fine("Trials", text);
  }
}

}  // namespace

ExitStatus doctor_command() {
  StopRequests stop;
  Findings findings;
  examine_machine(findings);
  examine_engine(findings, stop);
  examine_python(findings, stop);
  examine_runs(findings);
  print(findings.any_problem() ? "\nMend the problems above before you train."
                               : "\nReady to train.");
  return findings.any_problem() ? ExitStatus::kFailed : ExitStatus::kFinished;
}

}  // namespace sluice
