/* Which image a VM gets, prepared on first use. */
#ifndef ESQ_VM_BUILD_PREPARE_H
#define ESQ_VM_BUILD_PREPARE_H

#include "image/recipe.h"
#include "vm/options.h"

/* The image that the options ask for; failing that, the one last prepared from this directory. */
struct image *prepare_choose(const struct store *store, const struct vm_options *options,
			     struct err *err);

/* The same, and then takes its warm snapshot and makes what was asked for this directory's image.
 */
struct image *prepare_for_directory(const struct store *store, const struct vm_options *options,
				    struct err *err);

/* The image that a recipe gives, made first if the cache lacks it. options describe that VM. */
struct image *prepare_recipe(const struct store *store, const struct vm_options *options,
			     const struct recipe *recipe, struct err *err);

/* Whether a package mirror answers at all. */
bool prepare_probe(const struct vm_options *options, const char *mirror, int64_t timeout_ms,
		   struct err *err);

#endif
