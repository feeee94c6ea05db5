// The properties of a rank that applications read.
#pragma once

#include "dpu_target.h"
#include "dpu_types.h"

typedef struct _dpu_description_t {
  struct {
    struct {
      uint32_t fck_frequency_in_mhz;
      uint8_t clock_division;
    } timings;
    struct {
      uint8_t nr_of_control_interfaces, nr_of_dpus_per_control_interface;
    } topology;
    struct {
      uint32_t mram_size;  // In bytes.
      uint32_t wram_size;  // In words.
      uint16_t iram_size;  // In instructions.
    } memories;
    struct {
      uint8_t nr_of_threads;
    } dpu;
  } hw;
  dpu_type_t type;
}* dpu_description_t;

#ifdef __cplusplus
extern "C" {
#endif

void dpu_free_description(dpu_description_t description);

#ifdef __cplusplus
}
#endif
