#include "textflag.h"

// The arguments lie on the stack just as the words of a request do.
TEXT ·request(SB), NOSPLIT, $0-32
	LEAQ code+0(FP), AX
	XORL DX, DX
	ROLQ $3, DI
	ROLQ $13, DI
	ROLQ $61, DI
	ROLQ $51, DI
	BYTE $0x48; BYTE $0x87; BYTE $0xdb // XCHGQ BX, BX
	MOVQ DX, ret+24(FP)
	RET
