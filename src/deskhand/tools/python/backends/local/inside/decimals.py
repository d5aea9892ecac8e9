from pandas.arrays import ArrowExtensionArray as DecimalArray
