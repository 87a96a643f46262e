from a_package_that_is_absent import Model as Model
