#include "vm/runtime.h"

#include <elf.h>

#include <stddef.h>

static const struct runtime_group beam_groups[] = {
    {"ETS", "ets_*,db_*", NULL},
    {"GC",
     "erts_garbage_collect*,erts_gc_*,garbage_collect,do_minor,sweep,sweep_*,full_sweep_heaps,minor_collection,"
     "major_collection,setup_rootset,offset_heap*,offset_rootset,offset_one_rootset,grow_new_heap,shrink_new_heap",
     NULL},
    {"BIFs", NULL, "bif_table"},
    {"scheduler",
     "erts_schedule,schedule*,sched_*,erts_sched_*,erts_thr_progress_*,handle_aux_work,erts_check_io,erts_poll_*,"
     "check_balance,*_steal_*,add2runq,erts_notify_inc_runq,wakeup_other_*,ethr_event_*,wait__,aux_thread,poll_thread",
     NULL},
    {0},
};

static const struct runtime_group python_groups[] = {
    {"GC", "gc_*,_PyGC_*,*_traverse,visit_*,deduce_unreachable,move_unreachable", NULL},
    {"allocation", "*_Malloc,*_Free,*_Realloc,*_dealloc,_Py_Dealloc,pymalloc_*,malloc,free,realloc,_int_*", NULL},
    {"dictionaries", "*Dict*,dict*,_Py_dict_*,insertdict,*_lookup_unicode*", NULL},
    {"strings", "*Unicode*,unicode_*", NULL},
    {"numbers", "*Long*,*Float*,PyNumber_*,long_*,float_*,binary_op1", NULL},
    {0},
};

static const struct runtime_group lua_groups[] = {
    {"GC", "luaC_*,singlestep,sweep*,propagatemark,reallymarkobject,traverse*,freeobj,atomic", NULL},
    {"allocation", "luaM_*,l_alloc,luaL_alloc,malloc,free,realloc,_int_*,malloc_consolidate,unlink_chunk", NULL},
    {"tables", "luaH_*", NULL},
    {"strings", "luaS_*,internshrstr,str_*", NULL},
    {"calls", "luaD_*", NULL},
    {0},
};

static const struct runtime_group ruby_groups[] = {
    {"GC", "gc_*,rb_gc_*,newobj_*,heap_*,obj_free", NULL},
    {"calls", "vm_call*,vm_sendish,vm_push_frame,vm_invoke_*,invoke_block*,rb_yield*", NULL},
    {"parser", "pm_*,parse_*,parser_*,iseq_*", NULL},
    {0},
};

static const struct runtime_group perl_groups[] = {
    {"regular expressions", "*regexec*,S_reg*,Perl_re_*,S_find_byclass", NULL},
    {"hashes", "Perl_hv_*,S_hsplit,S_share_hek_flags,S_unshare_hek_or_pvn", NULL},
    {"scalars", "Perl_sv_*,Perl_newSV*,Perl_free_tmps", NULL},
    {0},
};

static const struct runtime_group php_groups[] = {
    {"GC", "gc_*,zend_gc_*", NULL},
    {"allocation", "_emalloc*,_efree*,_erealloc*,zend_mm_*", NULL},
    {"arrays", "zend_hash_*,_zend_hash_*,zend_array_*", NULL},
    {0},
};

static const struct runtime_group sqlite_groups[] = {
    {"B-trees", "sqlite3Btree*,btree*,balance*,moveTo*,getAndInitPage", NULL},
    {"pages", "sqlite3Pager*,pager*,sqlite3Pcache*,pcache*", NULL},
    {"sorting", "sqlite3VdbeSorter*,vdbeSorter*", NULL},
    {0},
};

#define LUA_LOADS_AND_CONSTANT_OPERATIONS                                                                              \
    "MOVE LOADI LOADF LOADK LOADKX LOADFALSE LFALSESKIP LOADTRUE LOADNIL GETUPVAL SETUPVAL GETTABUP GETTABLE "         \
    "GETI GETFIELD SETTABUP SETTABLE SETI SETFIELD NEWTABLE SELF ADDI ADDK SUBK MULK MODK POWK DIVK IDIVK BANDK BORK " \
    "BXORK "
#define LUA_OPERATIONS_AND_CONTROL                                                                                     \
    "ADD SUB MUL MOD POW DIV IDIV BAND BOR BXOR SHL SHR MMBIN MMBINI MMBINK UNM BNOT NOT LEN CONCAT CLOSE TBC JMP EQ " \
    "LT LE EQK EQI LTI LEI GTI GEI TEST TESTSET CALL TAILCALL RETURN RETURN0 RETURN1 FORLOOP FORPREP TFORPREP "        \
    "TFORCALL TFORLOOP SETLIST CLOSURE VARARG "

/* Lua 5.4 and 5.5. Earlier versions have luaP_opnames. */
static const struct runtime_names lua_names[] = {
    {83, LUA_LOADS_AND_CONSTANT_OPERATIONS "SHRI SHLI " LUA_OPERATIONS_AND_CONTROL "VARARGPREP EXTRAARG"},
    {85,
     LUA_LOADS_AND_CONSTANT_OPERATIONS "SHLI SHRI " LUA_OPERATIONS_AND_CONTROL "GETVARG ERRNNIL VARARGPREP EXTRAARG"},
    {0},
};

static const struct runtime_script python_script = {
    .versions = (const struct runtime_version[]){{"3.11", RUNTIME_PYTHON_3_11},
                                                 {"3.12", RUNTIME_PYTHON_3_12},
                                                 {"3.13", RUNTIME_PYTHON_3_13},
                                                 {"3.14", RUNTIME_PYTHON_3_14},
                                                 {0}},
    .known = "the usual builds of 3.11 to 3.14",
    .counter_in_frame = 56,
    .symbol = "PyCode_Type",
    .destructor_in_type = 48,
};

static const struct runtime_script lua_script = {
    .versions = (const struct runtime_version[]){{"5.4", RUNTIME_LUA_5_4}, {0}},
    .known = "5.4",
    .counter_in_frame = 32,
    .fetch_width = 4,
    .load = "lua_load",
};

static const struct runtime_script ruby_script = {
    .versions =
        (const struct runtime_version[]){{"3.1.*", RUNTIME_RUBY_3_1}, {"3.[2-4].*,4.0.*", RUNTIME_RUBY_3_2}, {0}},
    .known = "3.1 to 4.0",
    .registers = (const struct runtime_registers[]){{EM_X86_64, 14, 15}, {EM_AARCH64, 19, 20}, {0}},
    .loaded = "rb_iseq_insns_info_encode_positions",
};

static const struct runtime_script beam_script = {
    .versions = (const struct runtime_version[]){{"23", RUNTIME_BEAM_23}, {0}},
    .known = "the interpreter of OTP 23, and the JIT",
    .registers = (const struct runtime_registers[]){{EM_X86_64, 3, PROBE_NO_REGISTER}, {0}},
    .tail_calls = "*call*_last*,*call*_only*,*apply*_last*,*apply*_only,call_bif_W,call_nif*,i_hibernate",
    .calls = "i_call*,*move_call*,call_light_bif*,*apply*,send",
    .returns = "return,move_return*,*deallocate_return*",
    .schedule = "erts_schedule",
    .end_task = "erts_continue_exit_process",
    .symbol = "erts_atom_table",
    .loaded = "erts_update_ranges",
};

const struct runtime runtimes[] = {
    {
        .name = "BEAM",
        .marker = "erts_get_total_reductions",
        .table = "opcodes",
        .loop = "process_main",
        .names = "opc",
        .groups = beam_groups,
        .jit_marker = "beamasm_init",
        .jit_advice = "for opcodes, use a build configured with --disable-jit, or conda-forge's erlang=23",
        .stripped_advice = "conda-forge's erlang=23 has them, and so has a build from source",
        .launcher = "erl",
        .behind_launcher = "{,../erts-*/bin/}beam.smp",
        .has_reductions = true,
        .read_version = read_beam_version,
        .script = &beam_script,
    },
    {
        .name = "CPython",
        .marker = "_PyEval_EvalFrameDefault",
        .table = "opcode_targets,opcode_targets_table",
        .loop = "_PyEval_EvalFrameDefault",
        .prefix = "TARGET_,_TAIL_CALL_",
        .names = "_PyOpcode_OpName",
        .name_lists = python_names,
        .groups = python_groups,
        .stripped_advice = "install python3-dbg on Debian or Ubuntu, or use the Python of conda-forge or pyenv",
        .read_version = read_python_version,
        .script = &python_script,
    },
    {
        .name = "Lua",
        .marker = "lua_pcallk",
        .table = "disptab",
        .loop = "luaV_execute",
        .names = "luaP_opnames",
        .name_lists = lua_names,
        .fused = "TFORCALL,TFORLOOP",
        .groups = lua_groups,
        .stripped_advice = "install liblua5.4-0-dbg on Debian or Ubuntu, or use the Lua of conda-forge",
        .read_version = read_lua_version,
        .script = &lua_script,
    },
    {
        .name = "Ruby",
        .marker = "ruby_run_node",
        .table = "insns_address_table",
        .loop = "vm_exec_core",
        .names = "rb_vm_insn_name_base",
        .name_offsets = "rb_vm_insn_name_offset",
        .groups = ruby_groups,
        .stripped_advice = "install libruby's -dbgsym package on Debian or Ubuntu, or use the Ruby of conda-forge",
        .read_version = read_ruby_version,
        .script = &ruby_script,
    },
    {
        .name = "Perl",
        .marker = "Perl_runops_standard",
        .table = "PL_ppaddr",
        .loop = "Perl_runops_standard",
        .calls_handlers = true,
        .names = "PL_op_name",
        .groups = perl_groups,
    },
    {
        .name = "PHP",
        .marker = "zend_get_opcode_name",
        .loop = "execute_ex",
        .name_function = "zend_get_opcode_name",
        .number_handlers = number_php_handlers,
        .groups = php_groups,
    },
    {
        .name = "Tcl",
        .marker = "TclGetInstructionTable",
        .loop = "TEBCresume",
        .loop_is_largest = true,
        .names = "tclInstructionTable",
        .name_function = "TclGetInstructionTable",
        .fused = "loadScalar1",
    },
    {
        .name = "SQLite",
        .marker = "sqlite3VdbeExec",
        .loop = "sqlite3VdbeExec",
        .names = "azName",
        .name_function = "sqlite3OpcodeName",
        .groups = sqlite_groups,
    },
    {0},
};
