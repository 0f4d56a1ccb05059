"""The bytes that AVX-512 instructions touch under a mask, without running them."""

from pathlib import Path

import pytest

from support import ROOT, build, run


@pytest.mark.parametrize(
    ("instruction", "mask", "touched"),
    [
        ("vmovdqu64 128(%rbx), %zmm0", 0, "r128+64"),
        ("vmovdqu8 %zmm0, 64(%rbx){%k1}", 1 << 63 | 2, "w65+1 w127+1"),
        ("vmovdqu8 (%rbx), %ymm16{%k2}{z}", 1 << 32 | 1 << 31, "r31+1"),
        ("vmovups (%rbx), %zmm0{%k1}", 0, ""),
        ("vaddpd (%rbx), %zmm1, %zmm0{%k1}", 0x181, "r0+8 r56+8"),
        ("vaddss 8(%rbx), %xmm1, %xmm0{%k1}", 2, ""),
        ("vaddps 8(%rbx){1to16}, %zmm1, %zmm0{%k1}", 0x100, "r8+4"),
        ("vpcmpeqb (%rbx), %ymm16, %k0{%k1}", 0x500, "r8+1 r10+1"),
        ("vpmovzxbd (%rbx), %zmm0{%k1}", 0x8000, "r15+1"),
        ("vpmovqw %zmm0, (%rbx){%k1}", 0x80, "w14+2"),
        ("vpdpbusd (%rbx), %zmm1, %zmm0{%k1}", 4, "r8+4"),
        ("vpermd (%rbx), %zmm1, %zmm0{%k1}", 1, "r0+64"),
        ("vpcompressd %zmm0, 4(%rbx){%k1}", 0x8110, "w4+4 w8+4 w12+4"),
        ("vexpandpd (%rbx), %zmm0{%k1}", 0xC0, "r0+8 r8+8"),
        ("vpgatherdd 4(%rbx,%zmm17,2), %zmm0{%k1}", 0x8002, "r204+4 r3004+4"),
        ("vgatherdpd (%rbx,%ymm1,1), %zmm0{%k1}", 0x180, "r700+8"),
        ("vpgatherqd (%rbx,%zmm1,1), %ymm0{%k1}", 0x181, "r0+4 r700+4"),
        ("vpscatterqq %xmm0, 8(%rbx,%xmm1,8){%k1}", 0xE, "w808+8"),
        ("vscatterdps %ymm0, (%rbx,%ymm1,4){%k1}", 0x180, "w2800+4"),
    ],
)
def test_bytes_touched(instruction, mask, touched, tmp_path):
    flags = [f"-I{ROOT}/src", "-ffunction-sections", "-Wl,--gc-sections", "-lZydis"]
    describe = build(Path(__file__).with_name("describe.c"), ROOT / "src/engine/arch/x86_64/access.c", *flags)
    run("as", "-o", tmp_path / "object", input=instruction + "\n", check=True)
    run("objcopy", "-O", "binary", "-j", ".text", tmp_path / "object", tmp_path / "code", check=True)
    with open(tmp_path / "code") as code:
        assert run(describe, mask, stdin=code, check=True).stdout.strip() == touched
