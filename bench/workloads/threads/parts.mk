# Four compilers at a time, which write nothing.
parts := $(addprefix part-,1 2 3 4 5 6 7 8)
all: $(parts)
part-%:
	@cc -O2 -pipe -DPART=$* -c $(dir $(MAKEFILE_LIST))pools.c -o /dev/null
