\echo Use "CREATE EXTENSION sbl" to load this file. \quit

