/* Which image a VM gets, prepared on first use. */
#ifndef ESQ_VM_PREPARE_H
#define ESQ_VM_PREPARE_H

#include "image/recipe.h"
#include "vm/options.h"

/* The image that the options ask for; failing that, the one last prepared from this directory. */
struct image *prepare_choose(const struct store *store, const struct vm_options *options,
			     struct err *err);

/* The same, and then takes its warm snapshot and makes what was asked for this directory's image.
 */
struct image *prepare_for_directory(const struct store *store, const struct vm_options *options,
				    struct err *err);

#endif
