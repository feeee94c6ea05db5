// printf into the DPU's log.
#include <attributes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "layout.h"
#include "tasklets.h"

static struct dpu_log* const dpu_log = (struct dpu_log*)(SLOT_ADDRESS + SLOT_LOG_OFFSET);

// The room that the log takes in a DPU's MRAM. The linker keeps it only beside a function below.
__section(".sbss.pimfast.log") __dma_aligned char __stdout_buffer[1 << 20];

static char* const volatile room_of_log = __stdout_buffer;

void pimfast_clear_log(void) { dpu_log->bytes = 0; }

static void append(const char* format, ...) {
  __asm__("" : : "r"(room_of_log));
  if (dpu_log->bytes >= LOG_BYTES) return;
  pimfast_enter();
  va_list arguments;
  va_start(arguments, format);
  const int bytes =
      vsnprintf(dpu_log->text + dpu_log->bytes, LOG_BYTES - dpu_log->bytes, format, arguments);
  va_end(arguments);
  if (bytes > 0) dpu_log->bytes += bytes;
  pimfast_leave();
}

// Prints the argument of the conversion that `start` points to, and returns what follows that.
// On a DPU only `l` makes an argument wide, so the host's printf gets one argument at a time.
static const char* append_argument(const char* start, va_list* arguments) {
  const int style = 1 + strspn(start + 1, "-+ #0123456789.h");
  const char* kind = start + style + strspn(start + style, "lLz");
  const bool is_wide = start[style] == 'l' && *kind && strchr("diouxX", *kind);
  char format[32];
  snprintf(format, sizeof format, "%.*s%s%c", style, start, is_wide ? "ll" : "", *kind);
  if (*kind == '%' || !*kind) {
    append("%%");
  } else if (strchr("aAeEfFgG", *kind)) {
    append(format, va_arg(*arguments, double));
  } else if (strchr("sp", *kind)) {
    append(format, (char*)(uintptr_t)va_arg(*arguments, unsigned));
  } else if (is_wide) {
    append(format, va_arg(*arguments, long long));
  } else if (strchr("cdiouxX", *kind)) {
    append(format, va_arg(*arguments, int));
  } else {
    pimfast_fault("called printf with %s, which a DPU does not print", format);
  }
  return *kind ? kind + 1 : kind;
}

void pimfast_library_printf(const char* format, ...) {
  pimfast_enter();
  va_list arguments;
  va_start(arguments, format);
  while (*format) {
    const int plain = strcspn(format, "%");
    append("%.*s", plain, format);
    format = format[plain] ? append_argument(format + plain, &arguments) : format + plain;
  }
  va_end(arguments);
  pimfast_leave();
}

void pimfast_library_puts(const char* text) { append("%s\n", text); }
void pimfast_library_putchar(int character) { append("%c", character); }
