// How each process of a run ends, and which files it has loaded. Whatever wraps the process, such
// as a shell, can hide neither.
#pragma once

namespace pimfast {

// This process makes calls, so a run in which it does not end well is cut short.
void watch_process();
void note_end(int status);

}  // namespace pimfast
