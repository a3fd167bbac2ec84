/* Installing packages in a guest, with apk or apt. */
#ifndef ESQ_VM_BUILD_PREPARE_PACKAGES_H
#define ESQ_VM_BUILD_PREPARE_PACKAGES_H

#include "image/recipe.h"
#include "vm/vm.h"

struct packages {
	const struct package_manager *manager;
	struct strlist mirrors; /* those in the image's own settings */
	bool complete; /* the image has all of the recipe's already */
};

/* Looks at the guest, and changes nothing. */
bool packages_survey(struct packages *packages, struct vm *vm, const struct recipe *recipe,
		     struct err *err);
void packages_release(struct packages *packages);
#define auto_packages_release packages_release

/* Sets the recipe's mirror and key, then installs. An unknown package is ERR_NOT_FOUND. */
bool packages_install(const struct packages *packages, struct vm *vm, const struct recipe *recipe,
		      struct err *err);

/* Removes the package cache, and adds "installed" and "checks" to identity. */
bool packages_finish(const struct packages *packages, struct vm *vm, cJSON *identity,
		     struct err *err);

#endif
