#include "util/lazy.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

static void called_too_early(void)
{
	fputs("esq: bug: a library was used before lazy_load\n", stderr);
	abort();
}

/* A jump leaves the arguments alone, so one stub fits any signature. */
#if defined(__x86_64__)
#define JUMP_THROUGH(slot) "jmp *" slot "(%rip)"
#elif defined(__aarch64__)
#define JUMP_THROUGH(slot) "adrp x16, " slot "\nldr x16, [x16, :lo12:" slot "]\nbr x16"
#else
#error "esq runs on x86_64 and arm64"
#endif

#define LIBRARY(id, file)
#define FUNCTION(id, name) \
	__attribute__((used, visibility("hidden"))) void (*lazy_##name)(void) = called_too_early; \
	__asm__(".pushsection .text\n.balign 4\n.globl " #name "\n.hidden " #name "\n" #name \
		":\n" JUMP_THROUGH("lazy_" #name) "\n.popsection");
#include "lazy_symbols.h"
#undef FUNCTION

static const struct lazy_function {
	enum lazy_library library;
	const char *name;
	void (**slot)(void);
} functions[] = {
#define FUNCTION(id, name) { id, #name, &lazy_##name },
#include "lazy_symbols.h"
	{ 0 },
};
#undef FUNCTION
#undef LIBRARY

static struct {
	const char *file;
	bool loaded;
} libraries[] = {
#define FUNCTION(id, name)
#define LIBRARY(id, file) [id] = { file },
#include "lazy_symbols.h"
};

static bool load(enum lazy_library library, struct err *err)
{
	if (libraries[library].loaded)
		return true;

	const char *file = libraries[library].file;
	void *handle = dlopen(file, RTLD_LAZY | RTLD_LOCAL);

	if (!handle) {
		err_set(err, ERR_FAILED, "cannot load %s", dlerror());
		return err_hint(err, "install the package that holds %s", file);
	}
	for (const struct lazy_function *function = functions; function->name; function++) {
		if (function->library != library)
			continue;

		void *address = dlsym(handle, function->name);

		if (!address) {
			err_set(err, ERR_FAILED, "%s has no %s", file, function->name);
			return err_hint(err, "upgrade that library, or build esq on this system");
		}
		*function->slot = (void (*)(void))address;
	}
	libraries[library].loaded = true;
	return true;
}

bool lazy_load(enum lazy_library library, struct err *err)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&lock);
	bool loaded = (library != LAZY_SSL || load(LAZY_CRYPTO, err)) && load(library, err);
	pthread_mutex_unlock(&lock);
	return loaded;
}
