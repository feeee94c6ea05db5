// Direct access to MRAM, which needs no cache here.
#pragma once

#include <attributes.h>
