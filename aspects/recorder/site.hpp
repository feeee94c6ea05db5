// Where a call comes from.
#pragma once

namespace pimfast {

// Where the application makes a call: in its source, or else in its machine code.
struct Site {
  const char* file;
  int line;
  const void* return_address;
  const char* callers = nullptr;  // As `callers_on_stack` writes them.

  // Both give way to the site of an ApplicationSite on this thread.
  static Site in_source(const char* file, int line);
  static Site returning_to(const void* address);
};

// While it lives, calls belong to this place and not to the bridge that makes them.
class ApplicationSite {
 public:
  ApplicationSite(const char* file, int line);
  ~ApplicationSite();
};

}  // namespace pimfast
