#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/config/options.h"

namespace sluice::schema {

// These functions build the JSON Schemas from which a YAML editor learns what each option accepts.
Schema flag();
Schema number(double least, double most);
Schema whole_number(int least, int most);
Schema text();  // Accepts any scalar, since `trial: 7` is a valid name.
Schema duration();
Schema one_of(const std::vector<std::string>& words);
Schema any_of(std::initializer_list<Schema> forms);
// Also accepts null and the word `unset`, which is "null" or "auto".
Schema or_unset(const Schema& form, const std::string& unset = "null");
Schema one_or_list_of(const Schema& item);
Schema map_of(const Schema& value);
Schema record(const std::map<std::string, Schema>& fields);

// Returns the schema of a whole config, with the options' current values as its defaults.
Schema of(const OptionSet& options);

}  // namespace sluice::schema
