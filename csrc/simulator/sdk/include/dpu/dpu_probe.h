#error "pimfast's simulator does not provide dpu_probe.h, the energy probe; build without it"
