#include "profile.hpp"

#include <cstdlib>
#include <map>
#include <sstream>
#include <string>

#include "errors.hpp"

namespace pimfast::simulator {
namespace {

using Options = std::map<std::string, std::string>;

void add_options(const char* text, Options& options) {
  std::istringstream stream(text ? text : "");
  for (std::string option; std::getline(stream >> std::ws, option, ',');) {
    const size_t equals = option.find('=');
    options[option.substr(0, equals)] = equals == option.npos ? "" : option.substr(equals + 1);
  }
}

// False if the option is given and is not a positive number.
bool read_count(const Options& options, const char* key, uint32_t& count) {
  const auto option = options.find(key);
  if (option == options.end()) return true;
  char* end;
  const long long value = std::strtoll(option->second.c_str(), &end, 0);
  count = static_cast<uint32_t>(value);
  return *end == '\0' && value > 0 && value == count;
}

}  // namespace

dpu_error_t read_profile(const char* text, Profile& profile) {
  Options options{{"backend", "simulator"}, {"sgXferEnable", "false"}};
  add_options(std::getenv("UPMEM_PROFILE_BASE"), options);
  add_options(text, options);
  add_options(std::getenv("UPMEM_PROFILE"), options);

  if (const std::string& backend = options["backend"]; backend != "hw" && backend != "simulator") {
    return fail(DPU_ERR_INVALID_PROFILE, "unknown back end '%s' in the profile", backend.c_str());
  }
  profile.scatter_gather = options["sgXferEnable"] != "false" && options["sgXferEnable"] != "0";
  if (!read_count(options, "nrJobsPerRank", profile.jobs_per_rank) ||
      !read_count(options, "sgXferMaxBlocksPerDpu", profile.max_blocks_per_dpu)) {
    return fail(DPU_ERR_INVALID_PROFILE, "a count in the profile is not a positive number");
  }
  if (profile.max_blocks_per_dpu && !profile.scatter_gather) {
    return fail(DPU_ERR_INVALID_PROFILE, "sgXferMaxBlocksPerDpu needs sgXferEnable=true");
  }
  return DPU_OK;
}

}  // namespace pimfast::simulator
