DROP PROCEDURE sbl_create_forms;
