// Macros behind the other headers.
#pragma once

// Applications use the SDK's names for these two.
#define _STR(text) PIMFAST_QUOTE(text)
#define _CONCAT(left, right) PIMFAST_JOIN(left, right)
#define PIMFAST_QUOTE(text) #text
#define PIMFAST_JOIN(left, right) left##right

// A loop over an iterator that sets an element and, if one is named, an index.
#define PIMFAST_FOREACH(iterator, source, ...)                                                \
  for (struct iterator##_t iterator##_state = iterator##_from(source);                        \
       PIMFAST_THIRD(__VA_ARGS__, PIMFAST_SET_BOTH, PIMFAST_SET_ELEMENT, ~)(iterator##_state, \
                                                                            __VA_ARGS__),     \
                           iterator##_state.has_next;                                         \
       iterator##_next(&iterator##_state))
#define PIMFAST_THIRD(first, second, third, ...) third
#define PIMFAST_SET_ELEMENT(state, element) (element) = state.next
#define PIMFAST_SET_BOTH(state, element, index) (index) = state.count, (element) = state.next

// Declares a function whose use stops the build with its name. `First` is its first parameter.
#define PIMFAST_REFUSED(name, First)           \
  dpu_error_t name(First, ...) __attribute__(( \
      error("pimfast's simulator does not provide " #name "; use a real SDK with --sdk")));
