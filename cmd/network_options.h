/* The VM options that give a guest a way out. */
#ifndef ESQ_CMD_NETWORK_OPTIONS_H
#define ESQ_CMD_NETWORK_OPTIONS_H

#include "cmd/command.h"
#include "vm/network.h"

extern const struct opt_group network_option_group;

bool network_options_from_args(struct network_options *options, const struct args *args,
			       struct err *err);

/* For a VM that is about to go, with its log: many clients hide why a CONNECT was refused. */
void report_last_refusal(const struct network *network);

#endif
