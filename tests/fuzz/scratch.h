/* For targets that write files. */
#ifndef ESQ_TESTS_FUZZ_SCRATCH_H
#define ESQ_TESTS_FUZZ_SCRATCH_H

#include <assert.h>
#include <fcntl.h>

#include "util/files.h"

/* For mkdtemp. A TMPDIR in memory makes these targets several times quicker. */
static inline char *scratch_template(void)
{
	const char *parent = getenv("TMPDIR");

	return path_join(parent ? parent : "/tmp", "esq-fuzz-XXXXXX");
}

/* Runs the function in an empty current directory, which is removed afterwards. */
static inline int in_scratch_dir(void (*run)(const char *data, size_t size), const void *data,
				 size_t size)
{
	AUTO(close) int before = open(".", O_RDONLY | O_CLOEXEC);
	AUTO(free) char *dir = scratch_template();

	assert(mkdtemp(dir) && chdir(dir) == 0);
	run(data, size);
	assert(fchdir(before) == 0 && remove_tree(dir, &(struct err){ 0 }));
	return 0;
}

#endif
