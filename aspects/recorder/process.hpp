// How the traced process was started, for deriving its calls. None of this goes into a log.
#pragma once

#include <string>
#include <vector>

namespace pimfast {

// The paths of the program and of the libraries that it has loaded.
std::vector<std::string> loaded_files();

// Writes a file into the folder $PIMFAST_PROCESSES, if that is set. It has three lists, each with
// its length first: the loaded files, the arguments and the environment. A zero ends each entry.
void describe_process();

}  // namespace pimfast
