/*
 * The mathematics of sbl, and the one header of it that src/pg includes.
 *
 * Rows go into an sbl_data, which becomes an sbl_design, which a solver turns into an sbl_solution
 * and so an sbl_model. "The paper" is Wipf, Palmer and Rao, "Perspectives on Sparse Bayesian
 * Learning" (2003), and a number in brackets is one of its equations.
 */
#ifndef SBL_H
#define SBL_H

#include "classification_metrics.h"
#include "data.h"
#include "effects.h"
#include "fit.h"
#include "laplace.h"
#include "hyperprior.h"
#include "linalg.h"
#include "linear_errors.h"
#include "predict.h"
#include "regression_metrics.h"
#include "spread.h"
#include "student.h"
#include "variational.h"

#endif
