#include "textflag.h"

TEXT ·Turns(SB), NOSPLIT, $0-8
	MOVQ count+0(FP), AX
again:
	DECQ AX
	JNZ  again
	RET
