/* Laying one spec, in which only some fields are set, over another. */
#ifndef ESQ_SANDBOX_SPEC_CHANGE_H
#define ESQ_SANDBOX_SPEC_CHANGE_H

#include "sandbox/spec.h"

/* With is_mounted, any other mount in its way is one that the VM started without, and goes. */
void spec_put_mount(struct sandbox_spec *spec, const struct mount_spec *mount, bool is_mounted);

/*
 * Makes the change from then to now in one field, and keeps whatever else the spec has there: a
 * list loses the items that now lacks, and gains those that then lacked. No hidden file is
 * uncovered.
 */
void spec_merge_field(struct sandbox_spec *spec, const struct spec_field *field,
		      const struct sandbox_spec *then, const struct sandbox_spec *now);

bool spec_same_field(const struct sandbox_spec *one, const struct sandbox_spec *other,
		     const struct spec_field *field);

/* Gives each mount its host path in the guest too, if the spec asks for that. */
void spec_preserve_paths(struct sandbox_spec *spec);

/* The three steps of grants_update, which describes the arguments. */
bool spec_may_change(const struct sandbox_spec *spec, const struct sandbox_spec *wanted,
		     const struct strlist *reset, bool is_running, struct err *err);
bool spec_change(struct sandbox_spec *spec, const struct sandbox_spec *wanted,
		 const struct strlist *reset, const char *home, struct err *err);
bool spec_change_labels(struct sandbox_spec *spec, const struct sandbox_spec *wanted,
			const struct strlist *reset, struct err *err);

#endif
