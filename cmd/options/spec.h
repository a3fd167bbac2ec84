/* From flags to a spec, and back to words for people. The config's settings arrive as flags. */
#ifndef ESQ_CMD_OPTIONS_SPEC_H
#define ESQ_CMD_OPTIONS_SPEC_H

#include "cmd/options/vm.h"
#include "sandbox/spec_vm.h"

/* --max-processes, --codex-pty, --ttl, --idle-timeout. */
extern const struct opt_group server_option_group;

/* --keep-ready. */
extern const struct opt_group ready_option_group;

/* --label. */
extern const struct opt_group label_option_group;

/* For the groups of a command whose VM is served. */
#define SPEC_OPTION_GROUPS VM_OPTION_GROUPS, &server_option_group, &ready_option_group

/* NULL if the option sets none. */
const struct spec_field *field_of_option(const char *name);
const char *option_of_field(const struct spec_field *field);

/* Sets or adds to the option's field, unless that is the mounts. */
bool spec_take_option(struct sandbox_spec *spec, const struct given_opt *given, struct err *err);

/* Takes each option of the groups above, but for the mounts, and the current directory. */
bool spec_from_settings(struct sandbox_spec *spec, const struct args *args, struct err *err);

/* The same with the mounts. */
bool spec_from_args(struct sandbox_spec *spec, const struct args *args, struct err *err);

/* For a command that only makes an image. The options borrow from the spec, and have no mounts. */
bool vm_options_from_args(struct vm_options *options, struct sandbox_spec *spec,
			  const struct args *args, struct err *err);

/* Adds the words that would give the field, or the whole spec, as --NAME or --NAME=VALUE. */
void spec_field_words(const struct sandbox_spec *spec, const struct spec_field *field,
		      struct strlist *words);
void spec_words(const struct sandbox_spec *spec, struct strlist *words);

#endif
