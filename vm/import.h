/* Makes a base image of any Linux root file system. A VM does what would need root on the host. */
#ifndef ESQ_VM_IMPORT_H
#define ESQ_VM_IMPORT_H

#include "vm/options.h"

/*
 * Adds what the file at path ("-" for stdin) holds: a root file system or an export. Blocks until
 * it is in the store, whole, and returns its directory, which the caller frees. options describe
 * the VM that does the work. Without replace, a name that is taken is ERR_CONFLICT.
 */
char *import_image(const struct store *store, const struct vm_options *options, const char *path,
		   const char *name, bool replace, struct err *err);

#endif
