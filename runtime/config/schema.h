#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/config/options.h"

namespace sluice::schema {

// What an option accepts, as a YAML editor sees it.
Schema flag();
Schema number(double least, double most);
Schema whole_number(int least, int most);
Schema text();  // Any scalar, since `trial: 7` is a name.
Schema duration();
Schema one_of(const std::vector<std::string>& words);
Schema any_of(std::initializer_list<Schema> forms);
Schema or_unset(const Schema& form, const std::string& unset = "null");  // Or "auto".
Schema one_or_list_of(const Schema& item);
Schema map_of(const Schema& value);
Schema record(const std::map<std::string, Schema>& fields);

// Of a whole config, whose defaults are the options' current values.
Schema of(const OptionSet& options);

}  // namespace sluice::schema
