set(arch_options -fcf-protection=none)
set(arch_libraries Zydis)
